add_executable(bench-hits hits.cpp)
target_link_libraries(bench-hits PRIVATE passmill::client)
