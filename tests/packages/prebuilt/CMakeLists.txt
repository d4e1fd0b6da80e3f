# Takes the top CMakeLists.txt's place, so that a wheel is made from a build tree that exists.
cmake_minimum_required(VERSION 3.21)
project(prebuilt LANGUAGES NONE)
install(SCRIPT ${TREE}/cmake_install.cmake ALL_COMPONENTS)
