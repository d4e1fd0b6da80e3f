vim.bo.commentstring = "// %s"
vim.bo.comments = "s1:/*,mb:*,ex:*/,:///,://"
vim.bo.expandtab = true
vim.bo.shiftwidth = 4
vim.bo.softtabstop = 4
vim.bo.suffixesadd = ".tsr"
-- C's rules, without labels, and with a wrapped list one level in.
vim.bo.cindent = true
vim.bo.cinoptions = "L0,(s,m1,J1"
vim.bo.cinwords = "if,else,for,grid"
vim.b.undo_ftplugin = "setlocal commentstring< comments< expandtab< shiftwidth< softtabstop<"
  .. " suffixesadd< cindent< cinoptions< cinwords<"

require("tensorc").attach(vim.api.nvim_get_current_buf())
