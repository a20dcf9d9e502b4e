process.on("uncaughtException", (error) => {
  console.log(error.message);
  throw error;
});
setTimeout(() => {
  throw new Error("twice");
});
