/* A libFuzzer target for every function of edge_verify.h, on buffers with no slack. */
#include <math.h>

#include "support.h"

#include "streaming.h"

static const uint8_t *input;
static size_t input_size, position;

/* The input repeats, so that a short one can fill a large array. */
static void *read_into(void *memory, size_t size) {
    for (size_t i = 0; i < size; i++, position++) {
        if (position == input_size) position = 0;
        ((uint8_t *)memory)[i] = input[position];
    }
    return memory;
}

static size_t below(size_t limit) { return *(uint16_t *)read_into(&(uint16_t){0}, 2) % limit; }

/* Either ordinary numbers from `low` to low + 2, or any bits at all. */
static float *read_floats(size_t count, float low) {
    float *values = allocate(count * sizeof *values);
    if (below(4) == 0) return read_into(values, count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = low + below(256) / 128.0f;
    return values;
}

static ev_settings read_settings(void) {
    ev_settings s = ev_default_settings();
    if (below(4) == 0) return *(ev_settings *)read_into(&s, sizeof s);
    s.kind = (int32_t)below(2);
    s.sample_rate = 8000 + (int32_t)below(40001);
    s.high_hz = below(1025) / 2048.0f * s.sample_rate;
    s.low_hz = below(1024) / 1024.0f * s.high_hz;
    s.coefficients = (int32_t)below(130);
    s.mel_bands = (int32_t)below(130);
    if (below(2)) s.preemphasis = below(101) / 100.0f;
    s.a = below(201) / 100.0f;
    s.b = below(201) / 100.0f;
    s.lifter = (int32_t)below(66);
    s.normalise_frames = (int32_t)below(2);
    return s;
}

static void fuzz_frontend(ev_isa isa) {
    ev_settings settings = read_settings();
    size_t count = below(4000), frames = ev_frame_count(settings.sample_rate, count);
    const ev_frontend *frontend = new_frontend(&settings, isa);
    REQUIRE(!frontend == !!ev_settings_error(&settings));
    if (!frontend) return;

    size_t outputs = below(4) ? frames * (size_t)settings.coefficients : 0;
    float *levels = zeros(frames * EV_LEVELS), *cepstra = outputs ? zeros(outputs) : NULL;
    void *scratch = misaligned(ev_frontend_scratch_size(frontend));
    ev_frontend_run(frontend, read_floats(count, -1), count, levels, cepstra, scratch);
    for (size_t i = 0; i < frames * EV_LEVELS; i++) REQUIRE(isfinite(levels[i]));
    for (size_t i = 0; i < outputs; i++) REQUIRE(isfinite(cepstra[i]));
    const int16_t *pcm = read_into(allocate(2 * count), 2 * count);
    check_stream(&settings, frontend, pcm, count, 1 + below(4000));
}

static void fuzz_mixture(ev_isa isa) {
    size_t components = below(100), dimension = below(40), count = below(60);
    size_t size = components * dimension;
    float *weights = read_floats(components, 0), *means = read_floats(size, -1);
    float *variances = read_floats(size, 0.01f), *frames = read_floats(count * dimension, -1);
    const ev_mixture *mixture = new_mixture(components, dimension, weights, means, variances, isa);
    if (!mixture) return;

    float *counts = zeros(components), *second = below(2) ? zeros(size) : NULL, total = 0;
    void *scratch = misaligned(ev_mixture_scratch_size(mixture));
    double likelihood = ev_mixture_accumulate(mixture, frames, count, *read_floats(1, -0.5f),
                                              counts, zeros(size), second, scratch);
    for (size_t c = 0; c < components; c++) total += counts[c];
    REQUIRE(!isfinite(likelihood) || fabsf(total - count) < 0.01f);
}

static void fuzz_layer(ev_isa isa) {
    size_t outputs = below(140), inputs = below(40), count = below(110);
    float *weights = read_floats(outputs * inputs, -1), *bias = read_floats(outputs, -1);
    const ev_layer *layer = new_layer(outputs, inputs, weights, bias, isa);
    if (!layer) return;
    float *rectified = below(2) ? zeros(count * outputs) : NULL;
    float *moments = below(2) ? zeros(2 * outputs) : NULL;
    void *scratch = misaligned(ev_layer_scratch_size(layer));
    int status =
        ev_layer_run(layer, read_floats(count * inputs, -1), count, rectified, moments, scratch);
    for (size_t i = 0; !status && rectified && i < count * outputs; i++) REQUIRE(rectified[i] >= 0);
}

static void fuzz_matrix(ev_isa isa) {
    size_t components = below(4), dimension = below(20), rank = below(below(8) ? 300 : 2100);
    size_t rows = components * dimension, size = ev_factors_scratch_size(dimension, rank);
    const int8_t *values = read_into(allocate(rows * rank), rows * rank);
    float *scales = read_floats(rows, 0), *vector = read_floats(rank, 0);
    ev_matvec(isa, values, scales, rows, rank, vector, zeros(rows));
    float *counts = read_floats(components, 0), *centred = read_floats(rows, -1);
    int status = ev_solve_factors(isa, values, scales, components, dimension, rank, counts, centred,
                                  vector, (int)below(6) - 1, zeros(rank), misaligned(size));
    REQUIRE(status == (size ? 0 : -1));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    void (*const targets[])(ev_isa) = {fuzz_frontend, fuzz_mixture, fuzz_layer, fuzz_matrix};
    if (!size) return 0;
    input = data;
    input_size = size;
    position = 0;
    size_t target = below(4);
    targets[target]((ev_isa)below(EV_AVX512 + 1));
    release();
    return 0;
}
