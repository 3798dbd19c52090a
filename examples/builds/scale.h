#pragma once

constexpr int kBlock = 256;
constexpr float kFactor = 3.0f;

int blocksFor(int n);
void runScale(float* x, int n);
