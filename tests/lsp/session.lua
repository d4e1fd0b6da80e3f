-- A short editing session in linear.tsr. It writes what it sees to seen.json, for test_neovim.py.
local seen = { groups = {} }

local function wait_for(what, condition)
  assert(vim.wait(30000, condition, 5), "timed out waiting for " .. what)
end

local function diagnostics_after(what, count)
  wait_for(what, function()
    return #vim.diagnostic.get(0) == count
  end)
  return vim.diagnostic.get(0)
end

local function go_to(text)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search("\\V\\C" .. text, "c") > 0, text)
end

local function read_highlights()
  for _, text in ipairs({ "///", "kernel", "linear", "f4e2m1", "block", "by", "128", "é", "@", "T;" }) do
    go_to(text)
    seen.groups[text] = vim.fn.synIDattr(vim.fn.synID(vim.fn.line("."), vim.fn.col("."), 1), "name")
  end
end

local function apply_first_fix()
  vim.ui.select = function(items, _, choose)
    seen.titles = vim.tbl_map(function(item)
      return (item.action or item[2]).title
    end, items)
    choose(items[1], 1)
  end
  go_to("@")
  vim.lsp.buf.code_action()
  seen.after_fix = diagnostics_after("the fix", 0)
  seen.fixed_line = vim.fn.getline(".")
end

local function hover_on(text)
  go_to(text)
  local params = vim.lsp.util.make_position_params(0, "utf-16")
  local _, answer = next(vim.lsp.buf_request_sync(0, "textDocument/hover", params, 30000))
  return answer.result.contents.value
end

local function session()
  require("tensorc").setup({ target = "sm_80" })
  read_highlights()
  seen.opened = vim.tbl_map(function(each)
    return { lnum = each.lnum, col = each.col, end_col = each.end_col, message = each.message, code = each.code }
  end, diagnostics_after("the error", 1))
  apply_first_fix()

  go_to("= 0;")
  vim.cmd("normal! iwith (leaf: wgmma) ")
  seen.after_typing = diagnostics_after("the typed clause", 1)[1].code
  require("tensorc").setup({ target = "sm_90a" })
  seen.after_setting = diagnostics_after("the new target", 0)
  seen.hover = hover_on("@")
  vim.fn.writefile({ vim.fn.json_encode(seen) }, "seen.json")
end

local finished, failure = pcall(session)
if not finished then
  io.stderr:write(failure .. "\n")
end
vim.cmd(finished and "qall!" or "cquit!")
