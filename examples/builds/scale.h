#pragma once

constexpr int kBlock = 256;
constexpr float kFactor = 3.0F;

int blocksFor(int n);
void runScale(float* x, int n);
