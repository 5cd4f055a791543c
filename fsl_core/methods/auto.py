from fsl_core.methods.ridge import Ridge
class Auto(Ridge):
    name="auto"
