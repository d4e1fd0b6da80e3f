foreach(topic instructions execution faults parser calls mbarriers bulk wgmma matrices layouts numerics
              scaled_mma tensor_memory tensor_layouts sub_bytes)
  tensorc_unit_test(sim_${topic} "test_${topic}.c;harness.c" tensorc_sim)
endforeach()
foreach(topic case corpus)
  tensorc_unit_test(sim_${topic} "test_${topic}.c;harness.c" tensorc_run tensorc_sim)
endforeach()
