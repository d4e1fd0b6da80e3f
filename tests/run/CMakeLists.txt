tensorc_unit_test(run_numbers test_numbers.c tensorc_run)
tensorc_unit_test(run_number_tables test_number_tables.c tensorc_run)
tensorc_unit_test(run_cells test_cells.c tensorc_run)
tensorc_unit_test(run_verify "test_verify.c;fixture.c" tensorc_run tensorc_sema)
tensorc_unit_test(run_launch "test_launch.c;fixture.c" tensorc_run tensorc_sema)

include(Pytest.cmake)
foreach(name arrays checkpoints conventions doors libraries model_folders races random records reference
        scratch tolerances)
  tensorc_command_test(run_${name} test_${name}.py)
endforeach()
tensorc_sample_unsanitized(run_records)
