// Defines Microsoft's keywords, so that gcc can compile the host code that nvcc generates for Microsoft's compiler.
#define __cdecl
#define __stdcall
#define __forceinline inline
#define __int64 long long
#define __pragma(text)

// gcc ignores the attributes that are not translated here.
#define __declspec(what) __attribute__((__declspec_##what))
#define __declspec_align(bytes) aligned(bytes)
#define __declspec_allocate(name) section(name), used
#define __declspec_dllexport dllexport
#define __declspec_dllimport dllimport

constexpr unsigned long long operator"" Ui64(unsigned long long value) { return value; }
