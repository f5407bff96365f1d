cmake_minimum_required(VERSION 3.24)
project(saxpy LANGUAGES CXX CUDA)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(saxpy MODULE src/module.cpp src/saxpy.cu WITH_SOABI)
install(TARGETS saxpy DESTINATION .)
