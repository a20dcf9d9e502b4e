process.exitCode = 5;
setTimeout(() => {
  console.log("before");
  Promise.resolve().then(() => console.log("never"));
  throw "not an error";
});
