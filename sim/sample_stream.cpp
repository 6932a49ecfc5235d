// Streams samples through a core that keeps its state between calls. A word is a row of 32-bit
// chunks, lowest first.

extern "C" Top *create_core() {
  Top *top = new Top();
  top->p_rst.set(true);
  run_cycle(*top);
  top->p_rst.set(false);
  top->p_answer__ready.set(true);
  return top;
}

extern "C" void destroy_core(Top *top) { delete top; }

// Returns the number of answers, which is less than `count` only after a timeout.
extern "C" int64_t run_samples(Top *top, int64_t count, int64_t timeout_cycles,
                               const uint32_t *queries, uint32_t *answers) {
  constexpr size_t query_chunks = decltype(top->p_query__data)::chunks;
  int64_t sent_count = 0, received_count = 0;
  for (int64_t wait_cycles = 0; received_count < count && wait_cycles < timeout_cycles;) {
    bool query_valid = sent_count < count;
    if (query_valid)
      std::copy_n(queries + sent_count * query_chunks, query_chunks, top->p_query__data.data);
    top->p_query__valid.set(query_valid);
    run_cycle(*top, [&] {
      sent_count += query_valid && bool(get_value(top->p_query__ready));
      wait_cycles++;
      if (bool(get_value(top->p_answer__valid))) {
        const auto &answer = get_value(top->p_answer__data);
        std::copy_n(answer.data, answer.chunks, answers + received_count++ * answer.chunks);
        wait_cycles = 0;
      }
    });
  }
  return received_count;
}
