/* Pushes a microphone's blocks through the front end, in static memory, and prints some frames. */
#include <stdio.h>

#include "edge_verify.h"

#define BLOCK 128
#define BLOCKS 125 /* one second */

/* Enough for scalar code. Vector code holds more frames at once, and asks for more. */
static char frontend_memory[12 * 1024], stream_memory[6 * 1024];

/* Stands in for the audio driver: silence, then a 125 Hz sawtooth. */
static void read_microphone(int16_t samples[BLOCK], int block) {
    for (int i = 0; i < BLOCK; i++) samples[i] = (int16_t)(block < BLOCKS / 2 ? 0 : 100 * i - 6400);
}

static void on_frame(void *context, const float *levels, const float *cepstra) {
    int *frames = context;
    if (*frames % 20 == 0)
        printf("frame %2d: log energy %6.2f, c1 %6.2f\n", *frames, levels[0], cepstra[1]);
    ++*frames;
}

int main(void) {
    ev_settings settings = ev_default_settings();
    ev_frontend *frontend =
        ev_frontend_init(frontend_memory, sizeof frontend_memory, &settings, EV_PLAIN);
    ev_stream *stream = ev_stream_init(stream_memory, sizeof stream_memory, frontend);
    printf("front end: %u bytes, stream: %u bytes\n", (unsigned)ev_frontend_size(&settings),
           (unsigned)ev_stream_size(frontend));
    if (!stream) {
        puts("too little memory");
        return 1;
    }

    int frames = 0;
    for (int block = 0; block < BLOCKS; block++) {
        int16_t samples[BLOCK];
        read_microphone(samples, block);
        ev_stream_push(stream, samples, BLOCK, on_frame, &frames);
    }
    printf("%d frames\n", frames);
    return 0;
}
