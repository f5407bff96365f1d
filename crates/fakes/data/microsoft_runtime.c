// Defines the symbols of Microsoft's runtime that a library built with Microsoft's compiler, such as cudart.lib, needs.
unsigned long long __security_cookie;

// These two functions are in assembly because their callers rely on every register being preserved.
__asm__(".text\n"
        ".globl __security_check_cookie\n"
        "__security_check_cookie: ret\n"
        "dispatch_call: jmp *%rax\n"
        ".data\n"
        ".globl __guard_dispatch_icall_fptr\n"
        "__guard_dispatch_icall_fptr: .quad dispatch_call\n"
        ".text\n");

int __GSHandlerCheck(void) {
    const int continue_search = 1;
    return continue_search;
}
