// Load for the sensor's benchmarks: `load serve`, or `load bulk|trips|churn ADDRESS SECONDS`, which prints a rate.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char buffer[1 << 17];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int serve(struct sockaddr_in *address)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)address, sizeof *address) || listen(listener, 1024))
        return 1;
    puts("ready");
    fflush(stdout);
    for (;;) {
        int client = accept(listener, NULL, NULL);
        // Only a message of a round trip is answered.
        for (ssize_t size; (size = read(client, buffer, sizeof buffer)) > 0;)
            if (buffer[0] == '?' && write(client, buffer, size) < 0)
                break;
        close(client);
    }
}

int main(int count, char **arguments)
{
    struct sockaddr_in address = {AF_INET, htons(7000)};
    if (count < 4)
        return serve(&address);
    inet_pton(AF_INET, arguments[2], &address.sin_addr);
    int bulk = !strcmp(arguments[1], "bulk"), churn = !strcmp(arguments[1], "churn"), server = -1;
    buffer[0] = bulk ? 0 : '?';
    double done = 0, start = now(), end = start + atof(arguments[3]);
    while (now() < end) {
        if (server < 0) {
            server = socket(AF_INET, SOCK_STREAM, 0);
            // BBR would pace by its own guess, where the CPU should set the rate.
            setsockopt(server, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
            // So that no more is in flight than the lab's queues hold.
            setsockopt(server, SOL_SOCKET, SO_SNDBUF, &(int){sizeof buffer}, sizeof(int));
            if (connect(server, (void *)&address, sizeof address))
                return 1;
        }
        ssize_t size = write(server, buffer, bulk ? sizeof buffer : 100);
        if (size < 0 || (!bulk && read(server, buffer, 100) != 100))
            return 1;
        done += bulk ? size : 1;
        if (churn) {
            // With a reset, so that ports do not run out.
            setsockopt(server, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
            close(server);
            server = -1;
        }
    }
    printf("%f\n", done / (now() - start));
}
