// Checks stored_core against the fixed-point model's answers, with idle gaps and back-pressure in the
// second half. Run it in this folder; it prints PASS or FAIL. With Icarus Verilog:
//   iverilog -o bench bench.v core.v && vvp bench
`timescale 1ns / 1ps
module stored_core_bench;
  localparam COUNT = 256, QUERY = 24, ANSWER = 8;
  localparam PATIENCE = 150;

  // Each vector is, from its top bit down: last, answer, query.
  reg [ANSWER+QUERY:0] vectors [0:COUNT-1];
  initial $readmemh("bench_vectors.hex", vectors);

  reg clk = 0, rst = 1, query_valid = 0, query_last = 0, answer_ready = 0;
  reg [QUERY-1:0] query_data = 0;
  wire query_ready, answer_valid, answer_last;
  wire [ANSWER-1:0] answer_data;
  stored_core core (
    .clk(clk), .rst(rst),
    .load_valid(1'b0), .load_data(32'd0), .load_last(1'b0),
    .query_valid(query_valid), .query_ready(query_ready),
    .query_data(query_data), .query_last(query_last),
    .answer_valid(answer_valid), .answer_ready(answer_ready),
    .answer_data(answer_data), .answer_last(answer_last)
  );
  always #5 clk = !clk;

  task fail;
    begin
`ifdef __ICARUS__
      $finish_and_return(1);
`else
      $finish;
`endif
    end
  endtask

  integer sent = 0, received = 0, waited = 0, seed = 1;
  always @(posedge clk) begin
    rst <= 0;
    if (!rst) begin
      if (query_valid && query_ready) sent = sent + 1;
      if (!query_valid || query_ready) begin
        query_valid <= sent < COUNT && (sent < COUNT / 2 || $random(seed) % 2 == 0);
        if (sent < COUNT) query_data <= vectors[sent][QUERY-1:0];
        if (sent < COUNT) query_last <= vectors[sent][ANSWER+QUERY];
      end
      answer_ready <= received < COUNT / 2 || $random(seed) % 2 == 0;

      waited = waited + 1;
      if (answer_valid !== 1'b0) begin
        if (received == COUNT) begin
          $display("FAIL: an answer came that no query asked for");
          fail;
        end else if (answer_valid !== 1'b1 || ^vectors[received] === 1'bx
            || {answer_last, answer_data} !== vectors[received][ANSWER+QUERY:QUERY]) begin
          $display("FAIL: answer %0d is %h, not %h", received, {answer_last, answer_data},
            vectors[received][ANSWER+QUERY:QUERY]);
          fail;
        end else if (answer_ready) begin
          received = received + 1;
          waited = 0;
        end
      end else if (waited > PATIENCE) begin
        if (received == COUNT) begin
          $display("PASS: %0d transfers", COUNT);
          $finish;
        end else begin
          $display("FAIL: answer %0d never came", received);
          fail;
        end
      end
    end
  end
endmodule
