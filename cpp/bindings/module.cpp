// The bindings only convert, release the GIL and call. python/betastar/_core.pyi describes them.
#include "betastar/base/team.hpp"
#include "bindings/convert.hpp"

PYBIND11_MODULE(BETASTAR_MODULE, module) {
  using namespace betastar::bindings;
  module.def("openmp_threads", &betastar::openmp_threads);
  module.def("add_worker_core", &betastar::add_worker_core);
#ifdef _OPENMP
  module.attr("openmp") = true;
#else
  module.attr("openmp") = false;
#endif
  module.attr("eigen_version") = EIGEN_VERSION_STRING;
  bind_table(module);
  bind_solvers(module);
  bind_batches(module);
  bind_convex(module);
  bind_grouping(module);
}
