// Prints how full the disk below /in is, and fails if that is more than the argument, in percent.
import { statfsSync } from "node:fs";

const limit = Number(process.argv[2] ?? 90);
const { bsize, blocks, bfree, bavail } = statfsSync("/in");
// As in `df`, the space that is reserved for root counts as neither used nor free.
const percent = Math.ceil((100 * (blocks - bfree)) / (blocks - bfree + bavail));
console.log(`${percent}% used, ${((bavail * bsize) / 2 ** 30).toFixed(1)} GiB free`);
if (percent > limit) process.exitCode = 1;
