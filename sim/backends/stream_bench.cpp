// The compiled equivalent of cocotb_bench.py. A word is a row of 32-bit chunks, lowest first.

enum Fault { NONE, MISMATCH, TIMEOUT, UNEXPECTED_ANSWER, WITHDRAWN }; // as `Fault` in Python

template <class Word> Word load_word(const uint32_t *words, int64_t index) {
  Word word;
  std::copy_n(words + index * Word::chunks, Word::chunks, word.data);
  return word;
}

// Runs `count` transfers from reset, and returns the first fault. Writes the cycle of each transfer
// to `query_cycles` and `answer_cycles`, and a mismatched answer to `actual`.
extern "C" int run_stream(int64_t count, int64_t timeout_cycles, const uint32_t *queries,
                          const uint32_t *answers, const int64_t *gaps, const int64_t *stalls,
                          int64_t *query_cycles, int64_t *answer_cycles, uint32_t *actual) {
  auto instance = std::make_unique<Top>();
  Top &top = *instance;
  using Query = cxxrtl::value<decltype(top.p_query__data)::bits + 1>;
  using Answer = cxxrtl::value<decltype(top.p_answer__data)::bits + 1>;

  top.p_rst.set(true);
  run_cycle(top);
  top.p_rst.set(false);

  int64_t sent_count = 0, received_count = 0;
  int64_t idle_cycles = 0, stall_cycles = 0, wait_cycles = 0;
  for (int64_t cycle = 0;; cycle++) {
    bool query_valid = sent_count < count && idle_cycles >= gaps[sent_count];
    bool answer_ready = received_count == count || stall_cycles >= stalls[received_count];
    Query query = load_word<Query>(queries, std::min(sent_count, count - 1));
    if (!query_valid)
      query = query.bit_not();
    top.p_query__data.concat(top.p_query__last) = query;
    top.p_query__valid.set(query_valid);
    top.p_answer__ready.set(answer_ready);

    bool query_ready, answer_valid;
    Answer answer;
    run_cycle(top, [&] {
      query_ready = bool(get_value(top.p_query__ready));
      answer_valid = bool(get_value(top.p_answer__valid));
      answer = get_value(top.p_answer__data).concat(get_value(top.p_answer__last)).val();
    });

    idle_cycles++;
    if (query_valid && query_ready) {
      query_cycles[sent_count++] = cycle;
      idle_cycles = 0;
    }
    if (!answer_valid) {
      if (stall_cycles)
        return WITHDRAWN;
      if (query_valid || sent_count == count)
        wait_cycles++;
      if (wait_cycles > timeout_cycles)
        return received_count == count ? NONE : TIMEOUT;
    } else if (received_count == count) {
      return UNEXPECTED_ANSWER;
    } else if (answer != load_word<Answer>(answers, received_count)) {
      std::copy_n(answer.data, Answer::chunks, actual);
      return MISMATCH;
    } else if (answer_ready) {
      answer_cycles[received_count++] = cycle;
      stall_cycles = wait_cycles = 0;
    } else {
      stall_cycles++;
    }
  }
}
