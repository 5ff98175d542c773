target_sources(api_tests PRIVATE problem.cpp)
