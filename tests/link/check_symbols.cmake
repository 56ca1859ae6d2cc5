# PROGRAM must run a fused GRU and hold none of the code below. RONDO, the command, must hold
# all of it, which shows that the patterns still mean something.

set(backward "Backward|Gradient")
set(float64 "rondo::[^\n]*<double[,>]")
set(matcher "rondo::Fuse|rondo::fusion::|rondo::Normalize\\(|OptimizeForInference")
set(passes "MapAxis|AxisRuleOf")  # A runner does link the editor, to hoist work out of scans.
set(writer "WriteCircle|FlatBufferBuilder")
set(optimizer "rondo::optim::")

execute_process(COMMAND ${RONDO} convert ${MODEL} fused.circle COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${PROGRAM} fused.circle COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${NM} --demangle ${PROGRAM} OUTPUT_VARIABLE linked COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${NM} --demangle ${RONDO} OUTPUT_VARIABLE all COMMAND_ERROR_IS_FATAL ANY)
foreach(part backward float64 matcher passes writer optimizer)
  if(NOT all MATCHES "${${part}}")
    message(SEND_ERROR "No symbol of the command looks like ${part} code")
  endif()
  # Code and data only: some linkers list what they have dropped as absolute symbols.
  string(REGEX MATCHALL "\n[0-9a-f]+ [^aA] [^\n]*(${${part}})[^\n]*" found "${linked}")
  if(found)
    message(SEND_ERROR "An inference-only program links ${part} code:" ${found})
  endif()
endforeach()
