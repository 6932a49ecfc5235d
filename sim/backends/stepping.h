// Steps a design that CXXRTL has translated. A port `a_b` is the member `p_a__b` of `Top`: set an
// input with `top.p_a__b.set(value)`, and read an output with `top.p_a__b.get<uint32_t>()`.
#pragma once

using Top = cxxrtl_design::p_top;

// Runs one clock cycle. `sample` is called while the outputs have their values at the rising edge.
template <class Sample> void run_cycle(Top &top, Sample sample) {
  // Without feedback between its nets, a design settles in the same pass that clocks it.
  static const bool settles_in_one_pass = std::make_unique<Top>()->eval();
  if (!settles_in_one_pass) {
    top.p_clk.set(false);
    top.step();
  }
  top.prev_p_clk.set(false);
  top.p_clk.set(true);
  top.eval();
  sample();
  top.commit();
}

inline void run_cycle(Top &top) {
  run_cycle(top, [] {});
}

// An output is a `wire` when a register drives it, and a `value` otherwise.
template <size_t Bits> const cxxrtl::value<Bits> &get_value(const cxxrtl::wire<Bits> &port) {
  return port.curr;
}
template <size_t Bits> const cxxrtl::value<Bits> &get_value(const cxxrtl::value<Bits> &port) {
  return port;
}
