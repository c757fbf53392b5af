// Tells Python which instruction sets this processor runs, before a module that uses one is loaded.
#include <Python.h>

PyMODINIT_FUNC PyInit__cpu() {  // NOLINT(bugprone-reserved-identifier): Python fixes the name
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, nullptr, nullptr, nullptr, nullptr, nullptr};
  bool avx2 = false;
  bool avx512 = false;
#if defined(__x86_64__) && defined(__GNUC__)
  avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2");
  avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512cd");
#endif
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr &&
      (PyModule_AddIntConstant(module, "avx2", avx2) < 0 || PyModule_AddIntConstant(module, "avx512", avx512) < 0)) {
    Py_CLEAR(module);
  }
  return module;
}
