// AssemblyScript. Keeps a core busy with calls and branches, with memory, and with floating point.

function countQueens(all: u32, columns: u32, left: u32, right: u32): u32 {
  if (columns === all) return 1;
  let count: u32 = 0;
  for (let free = all & ~(columns | left | right); free !== 0; free &= free - 1) {
    const bit = free & (0 - free);
    count += countQueens(all, columns | bit, (left | bit) << 1, (right | bit) >> 1);
  }
  return count;
}

function countPrimes(below: i32): i32 {
  const isComposite = new StaticArray<bool>(below);
  let count = 0;
  for (let number = 2; number < below; number++) {
    if (isComposite[number]) continue;
    count++;
    for (let multiple = 2 * number; multiple < below; multiple += number)
      isComposite[multiple] = true;
  }
  return count;
}

/** Integrates 4 / (1 + x²) from 0 to 1. */
function millionthsOfPi(steps: i32): i32 {
  let sum: f64 = 0;
  for (let step = 0; step < steps; step++) {
    const x = (f64(step) + 0.5) / f64(steps);
    sum += 4 / (1 + x * x);
  }
  return i32((1e6 * sum) / f64(steps));
}

const queens = countQueens((1 << 14) - 1, 0, 0, 0);
console.log(`${queens} ${countPrimes(10_000_000)} ${millionthsOfPi(50_000_000)}`);
