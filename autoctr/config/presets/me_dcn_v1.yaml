description: ME-DCN with vector cross layers (Yang et al. 2023)
model:
  preset: me_dcn
  towers:
    coupled:
      explicit: {weight: {kind: vector}}
