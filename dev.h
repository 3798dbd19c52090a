#define K 3
