// Calls that the HIP runtime imports, and that need no work or are not simulated.
// This file leaves out HSA's headers, so that one signature serves them all.

#define SUCCEEDS(name) \
  extern "C" int name() { return 0; }
#define FAILS(name) \
  extern "C" int name() { return 0x1000; }  // HSA_STATUS_ERROR

// All memory is the host's, so it needs no mapping, migration or flushing.
SUCCEEDS(hsa_amd_agents_allow_access)
SUCCEEDS(hsa_amd_coherency_set_type)
SUCCEEDS(hsa_amd_memory_unlock)
SUCCEEDS(hsa_amd_svm_attributes_set)
SUCCEEDS(hsa_memory_deregister)
SUCCEEDS(hsa_memory_register)

// Times are always recorded, and all queues are equally urgent.
SUCCEEDS(hsa_amd_profiling_async_copy_enable)
SUCCEEDS(hsa_amd_profiling_set_profiler_enabled)
SUCCEEDS(hsa_amd_queue_set_priority)

// The simulation keeps no log.
SUCCEEDS(hsa_amd_enable_logging)

FAILS(hsa_agent_extension_supported)
FAILS(hsa_amd_image_create)
FAILS(hsa_amd_interop_map_buffer)
FAILS(hsa_amd_interop_unmap_buffer)
FAILS(hsa_amd_memory_async_copy_rect)
FAILS(hsa_amd_queue_cu_set_mask)
FAILS(hsa_amd_svm_attributes_get)
FAILS(hsa_amd_vmem_address_free)
FAILS(hsa_amd_vmem_address_reserve)
FAILS(hsa_amd_vmem_export_shareable_handle)
FAILS(hsa_amd_vmem_get_access)
FAILS(hsa_amd_vmem_handle_create)
FAILS(hsa_amd_vmem_handle_release)
FAILS(hsa_amd_vmem_import_shareable_handle)
FAILS(hsa_amd_vmem_map)
FAILS(hsa_amd_vmem_set_access)
FAILS(hsa_amd_vmem_unmap)
FAILS(hsa_executable_agent_global_variable_define)
FAILS(hsa_ext_image_create)
FAILS(hsa_ext_image_create_with_layout)
FAILS(hsa_ext_image_data_get_info)
FAILS(hsa_ext_image_destroy)
FAILS(hsa_ext_image_export)
FAILS(hsa_ext_image_import)
FAILS(hsa_ext_sampler_create)
FAILS(hsa_ext_sampler_destroy)
FAILS(hsa_system_extension_supported)
FAILS(hsa_system_get_major_extension_table)
