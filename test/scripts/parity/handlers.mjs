const pause = () => new Promise((resolve) => setTimeout(resolve, 5));
process.on("uncaughtException", (error, origin) =>
  console.log(origin, error.code ?? error.message),
);

setTimeout(() => {
  throw new Error("in a timer");
});
await pause();
queueMicrotask(() => {
  throw new Error("in a microtask");
});
await pause();
Promise.reject("text");
await pause();
process.on("unhandledRejection", (reason) => console.log("rejection", reason));
Promise.reject(1).then(() => {});
await pause();
console.log("still running");
