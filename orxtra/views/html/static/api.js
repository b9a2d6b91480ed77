// Talking to the server. The token travels only in a header and there is no cookie, so another site cannot use it.

const KEY = "orxtra-token";

export const token = {
  get: () => localStorage.getItem(KEY),
  set: (value) => localStorage.setItem(KEY, value),
  forget: () => localStorage.removeItem(KEY),
};

export class Refusal extends Error {
  constructor(status, errors) {
    super(errors.map((error) => error.message).join("\n"));
    this.status = status;
  }
}

export async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token.get())}` };
  const response = await fetch(path, { ...options, headers });
  if (!response.ok) throw new Refusal(response.status, (await response.json()).errors);
  return response;
}

export const post = (path, body) => request(`api/v1/${path}`, { method: "POST", body: JSON.stringify(body) });

// EventSource cannot send a header, so the stream is read by hand. It ends when the server or `signal` ends it.
export async function followEvents({ signal, onOpen, onEvent }) {
  const response = await request("api/v1/workflows/events", { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  onOpen();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    lines.filter((line) => line.startsWith("data:")).forEach((line) => onEvent(JSON.parse(line.slice("data:".length))));
  }
}
