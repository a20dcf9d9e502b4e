import { expect, test, vi } from "vitest";
import { printList } from "./output.ts";

test("a table may have more rows than a call can have arguments", () => {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  try {
    printList({ output: "table" }, Array(200_000).fill("a"), "", (NAME) => ({ NAME }));
    expect(write.mock.calls[0][0] === `NAME\n${"a\n".repeat(200_000)}`).toBe(true);
  } finally {
    write.mockRestore();
  }
});
