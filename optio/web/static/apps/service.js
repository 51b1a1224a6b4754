// One app's routes, called with the viewer's cookie.

export class Refusal extends Error {
  constructor(code, text, message = `${code}: ${text}`) {
    super(message);
    this.code = code;
  }
}

export const internalError = () => new Refusal("error", "internal error");

export const randomHex = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

export class Service {
  constructor(slug, companyId) {
    this.base = `/api/apps/${slug}`;
    this.companyId = companyId;
  }

  /** Resolves to the response, whose body is yet to be read. */
  open(path, query = {}, signal = null) {
    const given = Object.entries({ ...query, companyId: this.companyId }).filter(([, value]) => value != null);
    return fetch(`${this.base}/${path}?${new URLSearchParams(given)}`, { signal }).then(accepted);
  }

  async get(path, query) {
    return (await this.open(path, query)).json();
  }

  /** The company comes last, so that an app cannot name another of the viewer's. */
  async post(path, fields, headers = {}) {
    const body = JSON.stringify({ ...fields, companyId: this.companyId });
    const request = { method: "POST", headers: { "Content-Type": "application/json", ...headers }, body };
    return (await fetch(`${this.base}/${path}`, request).then(accepted)).json();
  }

  /** A lost answer is asked for once more, which the key makes safe. */
  start(asked) {
    const headers = { "Idempotency-Key": randomHex() };
    const send = () => this.post("tasks", asked, headers);
    return send().catch((error) => (error instanceof Refusal ? Promise.reject(error) : send()));
  }
}

async function accepted(response) {
  if (response.ok) return response;
  const { code, error } = await response.json();
  throw code ? new Refusal(code, null, error) : internalError();
}
