/* Requires that a stream gives the frames of the whole signal, bit for bit. */
#include <string.h>

typedef struct {
    const float *levels, *cepstra;
    size_t coefficients, seen;
} expected_frames;

static void compare_frame(void *context, const float *levels, const float *cepstra) {
    expected_frames *expected = context;
    size_t t = expected->seen++, count = expected->coefficients;
    REQUIRE(!memcmp(levels, expected->levels + t * EV_LEVELS, EV_LEVELS * sizeof(float)));
    REQUIRE(!memcmp(cepstra, expected->cepstra + t * count, count * sizeof(float)));
}

/* Returns the frames, for further checks. */
static expected_frames check_stream(const ev_settings *settings, const ev_frontend *frontend,
                                    const int16_t *pcm, size_t count, size_t piece) {
    size_t frames = ev_frame_count(settings->sample_rate, count);
    size_t coefficients = (size_t)settings->coefficients, size = ev_stream_size(frontend);
    float *samples = zeros(count), *levels = zeros(frames * EV_LEVELS);
    float *cepstra = zeros(frames * coefficients);
    for (size_t i = 0; i < count; i++) samples[i] = pcm[i] / 32768.0f;
    void *scratch = misaligned(ev_frontend_scratch_size(frontend)), *memory = misaligned(size);
    REQUIRE(ev_frontend_run(frontend, samples, count, levels, cepstra, scratch) == frames);

    REQUIRE(!ev_stream_init(memory, size - 1, frontend));
    ev_stream *stream = ev_stream_init(memory, size, frontend);
    expected_frames expected = {levels, cepstra, coefficients, 0};
    for (size_t done = 0; done < count;) {
        size_t next = count - done < piece ? count - done : piece, before = expected.seen;
        size_t reported = ev_stream_push(stream, pcm + done, next, compare_frame, &expected);
        done += next;
        REQUIRE(reported == expected.seen - before);
        REQUIRE(expected.seen == ev_frame_count(settings->sample_rate, done));
    }
    return expected;
}
