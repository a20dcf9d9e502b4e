class Sensor {
  id = 7;
  get value() {
    return 1;
  }
}
const cycle = { name: "a", list: [] };
cycle.list.push(cycle);

console.log();
console.log("100%", "%s");
console.log(
  "%s|%d|%i|%f|%j|%O|%c|%%",
  "a",
  "4.5",
  4.5,
  "1.5x",
  { a: 1 },
  [1],
  "color: red",
  "more",
);
console.log(-0, 1e21, 0.1 + 0.2, 1e-7, 5n, Number.NaN, null, undefined, Symbol("s"), "\ud800");
console.log({ a: { b: { c: { d: 1 } } }, "x-y": "it's", holes: new Array(2) }, cycle);
console.log(
  new Sensor(),
  Sensor,
  () => {},
  async function named() {},
  Object.create(null),
);
console.log(
  new Map([["a", { b: 1 }]]),
  new Set([1]),
  new WeakMap(),
  new Date(0),
  new Date("x"),
  /a/g,
);
console.log(Array.from({ length: 120 }, (_, index) => index * 3));
console.log(new Float32Array(2), Object("s"), "a-b".match(/(?<first>\w)-/));
console.log({ text: "line\n".repeat(20), rows: Array(4).fill({ name: "sensor", value: 21.5 }) });
console.group("group");
console.info("two\nlines");
console.groupCollapsed();
console.dir({ a: { b: {} } }, { depth: 0 });
console.groupEnd();
console.groupEnd();
console.count();
console.count();
console.countReset();
console.count();
console.assert(true, "silent");
console.table([{ a: 1, b: "x" }, { a: 22, c: { d: 1, e: 2, f: 3 }, b: [1, 2, 3, 4] }, 5]);
console.table({ oslo: { low: -3, high: 4 }, 東京: { low: "é😀", high: null } });
console.table([{ a: 1, b: 2 }], ["b", "none"]);
console.table([[1, 2], [3]]);
console.table(new Map([["a", 1]]));
console.table(new Set(["a"]));
console.table([]);
console.table("text");
