# One GPU file and one of plain C++. docs/recipes.md shows how to build them with passmill.
NVCC = nvcc
NVCCFLAGS = -O3 -arch=sm_80

libscale.a: scale.o blocks.o
	$(AR) rcs $@ $^

%.o: %.cu
	$(NVCC) $(NVCCFLAGS) -MD -c $< -o $@

blocks.o: scale.h
-include scale.d
