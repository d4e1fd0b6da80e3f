// Whether a kernel writes every element of a tensor before anything can read it.
#pragma once

#include "ir/tile.h"

// True only where that is proved. It covers the values and the block scales, without their padding.
bool kernel_fills(const Kernel *kernel, const Param *param);
