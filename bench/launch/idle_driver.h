#pragma once

typedef struct IdleDriver {
    int capability; // what it poses as
    long launches, maps;
} IdleDriver;

extern IdleDriver idle_driver;
