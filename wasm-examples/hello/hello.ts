// AssemblyScript. Greets its arguments, or the world.
const names = process.argv.slice(1);
console.log(`Hello, ${names.length > 0 ? names.join(" and ") : "world"}!`);
