/** Prints the call's result, or the parts of its error that programs rely on. */
export async function show(call) {
  try {
    console.log(await call());
  } catch (error) {
    const { name, code, errno, syscall, path, dest, message } = error;
    console.log("threw", name, code, ...(syscall ? [errno, syscall, path, dest, message] : []));
  }
}

export async function showAll(...calls) {
  for (const call of calls) await show(call);
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}
