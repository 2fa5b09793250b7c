/* Brings the emulated board from reset to newlib's start-up code. */
#include <stdint.h>
#include <stdlib.h>

#define STACK_TOP 0x20400000u
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xe000ed88u)
#define FPU_ENABLED (0xfu << 20)

void _start(void);

static void reset(void) {
    COPROCESSOR_ACCESS |= FPU_ENABLED;
    __asm__ volatile("dsb\n isb");
    _start();
}

static void fault(void) { _Exit(EXIT_FAILURE); }

__attribute__((section(".vectors"))) const struct {
    uintptr_t stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {STACK_TOP, reset, fault, fault};
