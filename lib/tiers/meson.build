# The table of tiers. To add one, make its folder and name it here. The first tier is the default.
# `guest` is no tier: it is what those with a kernel of their own share.
tier_folders = ['native', 'landlock', 'guest', 'gvisor', 'vm']

# Each folder's meson.build sets `tier` to a dictionary, in which any key may be left out:
#   runtimes   the values of --runtime that it adds. For each NAME it defines NAME_tier and NAME_ops.
#   has_guest  whether it also defines NAME_guest
#   caller     its sources that run in the caller
#   keeper     those that run in the keeper, in the sandbox or in a guest
#   uses       the earlier folders that it may call
runtimes = []
guests = []
tier_caller_code = {}
tier_keeper_code = {}
tier_keeper_sources = []
foreach folder : tier_folders
  subdir(folder)
  runtimes += tier.get('runtimes', [])
  if tier.get('has_guest', false)
    guests += tier['runtimes']
  endif
  tier_keeper_sources += tier['keeper']
  tier_caller_code += {folder: static_library(folder + '-caller', tier['caller'], kwargs: internal)}
  tier_keeper_code += {folder: static_library(folder + '-keeper', tier['keeper'], kwargs: internal)}
  may_call = {'caller': ['caller', 'common'], 'keeper': ['keeper'] + boundaries['keeper']['may_call']}
  foreach side, code : {'caller': tier_caller_code, 'keeper': tier_keeper_code}
    allowed = may_call[side]
    foreach other : tier.get('uses', [])
      allowed += other + '-' + side
    endforeach
    boundaries += {folder + '-' + side: {'code': code[folder], 'may_call': allowed}}
  endforeach
endforeach

all_but_last = []
foreach name : runtimes
  if name != runtimes[-1]
    all_but_last += name
  endif
endforeach
configure_file(
  output: 'tier_names.h',
  configuration: {
    'EACH_TIER(X)': 'X(' + ') X('.join(runtimes) + ')',
    'EACH_GUEST(X)': 'X(' + ') X('.join(guests) + ')',
    'TIER_NAMES': '"' + '", "'.join(runtimes) + '"',
    'TIER_NAMES_IN_WORDS': '"' + ', '.join(all_but_last) + ' or ' + runtimes[-1] + '"',
  },
)

tiers_for_caller = [static_library('caller-table', 'caller_table.c', kwargs: internal)]
tiers_for_keeper = [static_library('keeper-table', 'keeper_table.c', kwargs: internal)]
foreach folder : tier_folders
  tiers_for_caller += tier_caller_code[folder]
  tiers_for_keeper += tier_keeper_code[folder]
endforeach
guest_server_sources += files('guest_table.c')
