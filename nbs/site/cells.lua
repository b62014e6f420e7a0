-- How code cells appear on the site. `#| exports` cells are open; `#| export` cells and other long cells are folded, and
-- so are imports, except on the pages that readers copy from.
-- nbdev strips these directives on the way to _proc/, so we read them from the notebook in nbs/.

local LONG = 32 -- Lines from which a plain cell is folded

local function key(code) return (code:gsub("#|[^\n]*", ""):gsub("%s", "")) end

local directives = {}
local root = quarto.project.directory
local page = pandoc.path.make_relative(quarto.doc.input_file, root)
local path = pandoc.path.join({root, "..", "nbs", page})
local for_copying = page == "index.ipynb" or page:find("^guides/") or page:find("^reference/")
for _, cell in ipairs(quarto.json.decode(assert(io.open(path)):read("a")).cells) do
  local source = table.concat(cell.source)
  directives[key(source)] = ("\n" .. source):match("\n#| *(exports?)%s")
end

local function only_imports(code)
  return key(code:gsub("%b()", ""):gsub("from %S+ import[^\n]*", ""):gsub("import [^\n]*", "")) == ""
end

local function summary(code)
  local names = {}
  for word, name in ("\n" .. code):gmatch("\n(%a+) ([%a_][%w_]*)") do
    if word == "def" or word == "class" then table.insert(names, "`" .. name .. "`") end
  end
  return #names > 0 and "Code: " .. table.concat(names, ", ") or "Code"
end

function CodeBlock(block)
  if not block.classes:includes("cell-code") then return end
  if key(block.text) == "" then return {} end
  local directive = directives[key(block.text)]
  local _, lines = block.text:gsub("\n", "")
  block.text = block.text:gsub("  # noqa[^\n]*", ""):gsub("  # type: ignore[^\n]*", "")
  if only_imports(block.text) then
    if directive then return {} end
    block.attributes["code-fold"] = for_copying and "show" or "true"
    block.attributes["code-summary"] = "Imports"
  elseif directive or (lines >= LONG and not for_copying and not block.attributes["code-fold"]) then
    local open = directive == "exports"
    block.attributes["code-fold"] = block.attributes["code-fold"] or (open and "show" or "true")
    block.attributes["code-summary"] = summary(block.text)
  end
  return block
end

-- Quarto's fold holds only the code, and a solution's output is its answer. So the whole cell goes into one fold.
function Div(cell)
  if not cell.classes:includes("cell") then return end
  local is_solution = false
  cell = cell:walk({CodeBlock = function(block)
    if block.attributes["code-summary"] ~= "Solution" then return end
    is_solution = true
    block.attributes["code-fold"] = "false"
    return block
  end})
  if not is_solution then return end
  local opening = '<details class="code-fold"><summary>Solution</summary>'
  return {pandoc.RawBlock("html", opening), cell, pandoc.RawBlock("html", "</details>")}
end

-- For any HTML output, even a table, Quarto loads jQuery and RequireJS from another host. No page needs them.
function RawBlock(block)
  if block.text:find("/require.min.js", 1, true) then return {} end
end

-- The quotation under a page's title is its subtitle.
function Pandoc(document)
  for position, block in ipairs(document.blocks) do
    if block.t == "BlockQuote" then
      document.meta.subtitle = pandoc.utils.blocks_to_inlines(document.blocks:remove(position).content)
    end
    if block.t ~= "RawBlock" then return document end
  end
end
