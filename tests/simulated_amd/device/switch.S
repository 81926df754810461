// void switch_stacks(void** save_here, void* resume_this), for x86-64.
// A suspended stack holds the six registers that a call must preserve, then where to return to.
        .text
        .globl switch_stacks
        .hidden switch_stacks
        .type switch_stacks, @function
switch_stacks:
        push %rbp
        push %rbx
        push %r12
        push %r13
        push %r14
        push %r15
        mov %rsp, (%rdi)
        mov %rsi, %rsp
        pop %r15
        pop %r14
        pop %r13
        pop %r12
        pop %rbx
        pop %rbp
        ret
        .size switch_stacks, . - switch_stacks
        .section .note.GNU-stack, "", @progbits
