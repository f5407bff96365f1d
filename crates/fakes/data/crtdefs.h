// Declares the few parts of Microsoft's C and C++ libraries that NVIDIA's headers rely on.
#pragma once

#define _CRTIMP
#define _ACRTIMP
#define __CRTDECL __cdecl
#define NULL 0

typedef unsigned long long size_t;
typedef long long ptrdiff_t;
typedef long clock_t;

#ifdef __cplusplus
extern "C" {
void exit(int);
double _j0(double), _j1(double), _jn(int, double), _y0(double), _y1(double), _yn(int, double);
unsigned short _byteswap_ushort(unsigned short);
unsigned long _byteswap_ulong(unsigned long);
unsigned long long _byteswap_uint64(unsigned long long);
}

template <class T> bool signbit(T);
template <class T> bool isinf(T);
template <class T> bool isnan(T);
template <class T> bool isfinite(T);

namespace std {
template <class T> T&& forward(T& value) { return static_cast<T&&>(value); }
template <bool, class T> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool Condition, class T> using enable_if_t = typename enable_if<Condition, T>::type;
template <class T> constexpr bool is_arithmetic_v = false;
template <class T, class U> using _Common_float_type_t = double;
}
#endif
