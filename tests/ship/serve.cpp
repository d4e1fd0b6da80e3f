// Threads on every device share that device's kernel, and each checks its own results.
#include "scale.h"

#include <cstdlib>
#include <thread>
#include <vector>

#define CHECK(call) ((call) == CUDA_SUCCESS ? void() : (puts(#call), std::exit(1)))

static void serve(CUcontext context, const scale_kernel *kernel, int factor) {
    CHECK(cuCtxSetCurrent(context));
    CUstream stream;
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    std::vector<int> x(static_cast<size_t>(30 + factor), 1), y(x.size());
    size_t bytes = x.size() * sizeof(int);
    scale_args args{};
    args.N = static_cast<int64_t>(x.size());
    CHECK(cuMemAlloc(&args.x.data, bytes));
    CHECK(cuMemAlloc(&args.y.data, bytes));
    CHECK(cuMemcpyHtoDAsync(args.x.data, x.data(), bytes, stream));
    for (args.factor = factor; args.factor < factor + 20; args.factor++) {
        CHECK(scale_launch(kernel, &args, stream, nullptr));
        CHECK(cuMemcpyDtoHAsync(y.data(), args.y.data, bytes, stream));
        CHECK(cuStreamSynchronize(stream));
        if (y != std::vector<int>(x.size(), args.factor))
            std::exit(1);
    }
}

int main() {
    int count;
    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&count));
    std::vector<scale_kernel> kernels(static_cast<size_t>(count));
    std::vector<std::thread> threads;
    CUdevice device = 0;
    for (scale_kernel &kernel : kernels) {
        CUcontext context;
        CHECK(cuDevicePrimaryCtxRetain(&context, device++));
        CHECK(cuCtxSetCurrent(context));
        CHECK(scale_load(&kernel, nullptr));
        for (int i = 0; i < 3; i++)
            threads.emplace_back(serve, context, &kernel, 100 * device + i);
    }
    for (std::thread &thread : threads)
        thread.join();
    for (scale_kernel &kernel : kernels) {
        puts(kernel.target);
        CHECK(scale_unload(&kernel));
    }
}
