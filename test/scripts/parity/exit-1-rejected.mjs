const handledInTime = Promise.reject(new Error("first"));
await null;
handledInTime.catch((error) => console.log(error.message));
setTimeout(() => console.log("never"));
Promise.reject(new Error("second"));
