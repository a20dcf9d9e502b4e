// A wasi:http handler. POST numbers to it, and it answers with their summary.
async function answer(request) {
  const readings = (await request.text())
    .split(/[\s,]+/)
    .filter(Boolean)
    .map(Number);
  if (readings.length === 0 || !readings.every(Number.isFinite))
    return new Response("Send numbers.\n", { status: 400 });
  const sum = readings.reduce((total, reading) => total + reading);
  return Response.json({ count: readings.length, mean: sum / readings.length });
}

addEventListener("fetch", (event) => event.respondWith(answer(event.request)));
