-- One session in Neovim. Any failed assertion ends it with status 1.

local PATIENCE = 60000

---@param what string
---@param is_done fun(): boolean
local function wait(what, is_done)
  assert(vim.wait(PATIENCE, is_done, 10), what .. ": " .. vim.inspect(vim.diagnostic.get()))
end

---@param name string
---@return vim.lsp.Client
local function edit(name)
  vim.cmd.edit(name)
  wait("attach to " .. name, function()
    return #vim.lsp.get_clients({ bufnr = 0 }) == 1
  end)
  return vim.lsp.get_clients({ bufnr = 0 })[1]
end

--- Puts the cursor on the last character of a match.
---@param pattern string
local function go_to(pattern)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search(pattern, "ce") > 0, pattern)
end

---@param text string
---@return boolean
local function is_reported(text)
  return vim.iter(vim.diagnostic.get(0)):any(function(diagnostic)
    return diagnostic.message:find(text, 1, true) ~= nil
  end)
end

local client = edit("stacks/app/stack.tm.hcl")

---@param method string
---@param more? table
---@return any
local function ask(method, more)
  local params = vim.tbl_extend("force", vim.lsp.util.make_position_params(0, client.offset_encoding), more or {})
  local response = assert(client:request_sync(method, params, PATIENCE, 0))
  assert(not response.err, vim.inspect(response.err))
  return response.result
end

-- An unfinished line is an error, and completes.
vim.fn.append(6, 'note=["é😀", global. ]')
wait("a syntax error", function()
  return is_reported("expected a name")
end)
go_to([[global\. ]])
local item = vim.iter(ask("textDocument/completion")):find(function(offer)
  return offer.label == "region"
end)
vim.lsp.util.apply_text_edits({ item.textEdit }, vim.api.nvim_get_current_buf(), client.offset_encoding)
wait("a finding", function()
  return is_reported("`global.note` is never read") and not is_reported("expected a name")
end)

go_to([[global\.reg]])
assert(ask("textDocument/hover").contents.value:find('"us-east-1"', 1, true))
assert(#ask("textDocument/references", { context = { includeDeclaration = true } }) == 4)
assert(ask("textDocument/documentSymbol")[2].name == "globals")

vim.lsp.buf.rename("location")
wait("a rename", function()
  return vim.fn.search([[global\.location]], "n") > 0
end)
vim.lsp.buf.format({ timeout_ms = PATIENCE })
vim.cmd.wall()

go_to([[\.\./net]])
vim.lsp.buf.rename("../vpc")
wait("a move", function()
  return vim.fn.isdirectory("stacks/vpc") == 1
end)
vim.cmd.wall()

ask("workspace/executeCommand", {
  command = "terramate.createStack",
  arguments = { "uri=" .. vim.uri_from_fname(vim.fn.getcwd() .. "/stacks/new"), "genid=true" },
})
assert(vim.system({ "terrace", "generate" }):wait().code == 0)

edit("stacks/app/main.tf")
vim.lsp.buf.definition()
wait("the template", function()
  return vim.endswith(vim.api.nvim_buf_get_name(0), "imports/main.tm.hcl")
end)

client:stop()
wait("the end", function()
  return #vim.lsp.get_clients() == 0
end)
