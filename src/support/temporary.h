// Files and folders that must not outlast the process, even when a signal ends it.
#pragma once

// Call it before making the file, or as soon as a folder has its name. The string must last until
// the path is released.
void temporary_hold(const char *path);
// Removes the file or empty folder, if it is still there. It takes the very same pointer.
void temporary_release(const char *path);
