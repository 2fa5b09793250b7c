/* The C work of a three-second claim, in stages that arm_instructions.py finds in a trace. */
#include <string.h>

#include "support.h"

#define FRAMES 300
#define SAMPLES (160 * FRAMES + 240)
#define COMPONENTS 256
#define DIMENSION 64
#define RANK 160
#define ROWS (COMPONENTS * DIMENSION)

__attribute__((noinline)) void begin_stage(void) { __asm__ volatile("" ::: "memory"); }
__attribute__((noinline)) void end_stage(const char *name) { puts(name); }

#define STAGE(name, work) (begin_stage(), (void)(work), end_stage(name))

static void run_frontend(const char *name, ev_settings settings) {
    const ev_frontend *frontend = new_frontend(&settings, ev_best_isa());
    float *samples = uniform(SAMPLES, -1, 1), *levels = zeros(FRAMES * EV_LEVELS);
    float *cepstra = zeros(FRAMES * (size_t)settings.coefficients);
    void *scratch = allocate(ev_frontend_scratch_size(frontend));
    STAGE(name, ev_frontend_run(frontend, samples, SAMPLES, levels, cepstra, scratch));
    release();
}

static void run_scoring(void) {
    ev_isa isa = ev_best_isa();
    float *weights = uniform(COMPONENTS, 0.5f, 1), *means = uniform(ROWS, -1, 1);
    float *variances = uniform(ROWS, 1, 2), *frames = uniform(FRAMES * DIMENSION, -2, 2);
    const ev_mixture *mixture = new_mixture(COMPONENTS, DIMENSION, weights, means, variances, isa);
    float *counts = zeros(COMPONENTS), *first = zeros(ROWS);
    void *scratch = allocate(ev_mixture_scratch_size(mixture));
    STAGE("statistics",
          ev_mixture_accumulate(mixture, frames, FRAMES, 0.01f, counts, first, NULL, scratch));

    /* Speech of this length leaves some components untouched. */
    for (int c = 0; c < COMPONENTS; c++) counts[c] = c % 4 != 0;
    int8_t *values = allocate(ROWS * RANK);
    const int8_t *block = random_bytes(DIMENSION * RANK); /* repeated, to keep the trace short */
    for (int row = 0; row < ROWS; row += DIMENSION)
        memcpy(values + row * RANK, block, DIMENSION * RANK);
    float *scales = uniform(ROWS, 0.001f, 0.002f), *diagonal = uniform(RANK, 1, 2);
    float *factors = zeros(RANK);
    scratch = allocate(ev_factors_scratch_size(DIMENSION, RANK));
    STAGE("factors", ev_solve_factors(isa, values, scales, COMPONENTS, DIMENSION, RANK, counts,
                                      first, diagonal, 3, factors, scratch));
    release();
}

/* Each layer joins adjacent rows: 150 x 112 to 96, 75 x 192 to 256, and 75 x 256 to 768. */
static void run_network(void) {
    const size_t inputs[] = {112, 192, 256}, outputs[] = {96, 256, 768};
    const float *weights = uniform(256 * 768, -0.1f, 0.1f), *bias = zeros(768);
    const ev_layer *layers[3];
    for (int i = 0; i < 3; i++)
        layers[i] = new_layer(outputs[i], inputs[i], weights, bias, ev_best_isa());
    float *frames = uniform(FRAMES * 56, -1, 1), *moments = zeros(2 * 768);
    float *first = zeros(FRAMES / 2 * 96), *second = zeros(FRAMES / 4 * 256);
    void *scratch = allocate(ev_layer_scratch_size(layers[2]));
    begin_stage();
    ev_layer_run(layers[0], frames, FRAMES / 2, first, NULL, scratch);
    ev_layer_run(layers[1], first, FRAMES / 4, second, NULL, scratch);
    ev_layer_run(layers[2], second, FRAMES / 4, NULL, moments, scratch);
    end_stage("network");
    release();
}

int main(void) {
    ev_settings settings = ev_default_settings();
    run_frontend("mfcc", settings);
    settings.kind = EV_MODGDF;
    run_frontend("modgdf", settings);
    run_network();
    run_scoring();
    return 0;
}
