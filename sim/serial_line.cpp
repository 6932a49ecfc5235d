// The host's UART, connected to the compiled link and core. The link's `tick` is high every cycle.

constexpr int RESET_CYCLES = 4;
constexpr int FRAME_BITS = 10;    // a start bit, 8 data bits and a stop bit
constexpr int TRAILING_BITS = 2;  // idle time, in which the last reply byte completes

extern "C" Top *create_board() {
  Top *top = new Top;
  top->p_rx.set(true);
  top->p_tick.set(true);
  for (int cycle = 0; cycle < 2 * RESET_CYCLES; cycle++) {
    top->p_rst.set(cycle < RESET_CYCLES);
    run_cycle(*top);
  }
  return top;
}

extern "C" void destroy_board(Top *top) { delete top; }

// Returns the line level during bit `index` of a transmission of `size` bytes.
static bool get_line_level(const uint8_t *bytes, int size, int index) {
  if (index >= FRAME_BITS * size)
    return true;
  int frame = 1 << (FRAME_BITS - 1) | bytes[index / FRAME_BITS] << 1;
  return frame >> index % FRAME_BITS & 1;
}

// Sends `size` bytes back to back, and returns the number of bytes received meanwhile.
extern "C" int transfer_bytes(Top *top, const uint8_t *sent, uint8_t *received, int size,
                              int cycles_per_bit) {
  int received_count = 0, frame = 0;
  int frame_cycle = -1; // cycles since the start bit of the frame being received, or -1
  for (int index = 0; index < FRAME_BITS * size + TRAILING_BITS; index++) {
    top->p_rx.set(get_line_level(sent, size, index));
    for (int cycle = 0; cycle < cycles_per_bit; cycle++) {
      run_cycle(*top);
      bool level = top->p_tx.get<bool>();
      if (frame_cycle < 0 && level)
        continue;
      frame_cycle++;
      if (frame_cycle % cycles_per_bit != cycles_per_bit / 2) // sample in the middle of a bit
        continue;
      frame = frame >> 1 | level << (FRAME_BITS - 1);
      if (frame_cycle / cycles_per_bit < FRAME_BITS - 1)
        continue;
      if (received_count < size)
        received[received_count++] = frame >> 1;
      frame_cycle = -1;
    }
  }
  return received_count;
}
