add_executable(check_each check_each.c)
target_link_libraries(check_each PRIVATE tensorc_choose)

include(../run/Pytest.cmake)
foreach(topic protocol capabilities diagnostics fixes information completion navigation typing neovim)
  tensorc_command_test(lsp_${topic} test_${topic}.py)
endforeach()
tensorc_sample_one_in(3 lsp_typing)
tensorc_sample_unsanitized(lsp_typing)
