#pragma once

#include <cstddef>

// Sets y to a * x + y. Returns CUDA's description of a failure, or null.
const char* saxpy(float a, const float* x, float* y, std::size_t count);

int device_count();
