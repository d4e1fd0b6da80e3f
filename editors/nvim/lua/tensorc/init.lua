-- Starts `tensorc lsp` for .tsr buffers. One server serves them all, so that it sees every unsaved
-- file that another imports.
local M = {}

local options = { cmd = { "tensorc", "lsp" } }
local client_id
local has_warned = false

local function settings()
  return { target = options.target or "", defines = options.defines, aligned = options.aligned }
end

local function running_client()
  return client_id and vim.lsp.get_client_by_id(client_id)
end

local function root_of(path)
  local folder = vim.fn.fnamemodify(path, ":p:h")
  local repository = vim.fn.finddir(".git/..", folder .. ";")
  return repository ~= "" and vim.fn.fnamemodify(repository, ":p:h") or folder
end

local function on_attach(client, buffer)
  vim.bo[buffer].omnifunc = "v:lua.vim.lsp.omnifunc"
  vim.bo[buffer].tagfunc = "v:lua.vim.lsp.tagfunc"
  if options.inlay_hints ~= false and vim.lsp.inlay_hint then
    vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
  end
  if options.on_attach then
    options.on_attach(client, buffer)
  end
end

local function start(buffer)
  local config = {
    name = "tensorc",
    cmd = options.cmd,
    root_dir = root_of(vim.api.nvim_buf_get_name(buffer)),
    init_options = settings(),
    capabilities = options.capabilities,
    flags = { debounce_text_changes = 20 },
    on_attach = on_attach,
  }
  if vim.lsp.start then
    return vim.lsp.start(config, { bufnr = buffer })
  end
  return vim.lsp.start_client(config)
end

function M.attach(buffer)
  if vim.bo[buffer].buftype ~= "" or vim.api.nvim_buf_get_name(buffer) == "" then
    return
  end
  if vim.fn.executable(options.cmd[1]) == 0 then
    if not has_warned then
      vim.notify(("tensorc: cannot run `%s`; set `cmd`"):format(options.cmd[1]), vim.log.levels.WARN)
    end
    has_warned = true
    return
  end
  if not running_client() then
    client_id = start(buffer)
  end
  if client_id then
    vim.lsp.buf_attach_client(buffer, client_id)
  end
end

-- Changes the given options. A running server checks its files again.
function M.setup(changes)
  options = vim.tbl_extend("force", options, changes or {})
  local client = running_client()
  if client then
    client.rpc.notify("workspace/didChangeConfiguration", { settings = { tensorc = settings() } })
  end
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_is_loaded(buffer) and vim.bo[buffer].filetype == "tsr" then
      M.attach(buffer)
    end
  end
end

return M
